"""LiteRT's CompiledModel, bound through ctypes. It keeps a TFLite interpreter inside, whose plan gives placement."""
