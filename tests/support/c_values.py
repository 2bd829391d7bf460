"""Ask the C compiler what a header says."""

from fixtures.tools import run


def c_values(folder, header, expressions, *flags):
    """The value of each integer expression."""
    lines = "".join(f'printf("%lu\\n", (unsigned long)({expression}));\n' for expression in expressions)
    source = folder / "values.c"
    source.write_text(f"#include <stddef.h>\n#include <stdio.h>\n{header}\nint main(void) {{\n{lines}}}\n")
    run("gcc", *flags, source, "-o", folder / "values", install="gcc")
    return dict(zip(expressions, map(int, run(folder / "values").split()), strict=True))
