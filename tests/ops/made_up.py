from hil.ops.table import OpTable, ProbeRow


def row(result, description="", op="CONV_2D", dtype="int8", detail="", **traits):
    return ProbeRow(op, dtype, description or str(traits), result, detail, op.split("+")[0], traits)


def table(*rows, simulated=False, bsp="6.6"):
    return OpTable("evk", "imx8mp", simulated, "tflite", ("vx",), "", {"BSP": bsp}, "1.0", tuple(rows))
