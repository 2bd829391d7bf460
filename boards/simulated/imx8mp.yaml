# Not an i.MX 8M Plus: this machine, with a stand-in delegate. Build it first with `python -m fixtures`.
version: 1
boards:
  sim-imx8mp:
    soc: imx8mp
    local: true
    simulated: true
    library: {push: ../../fixtures/build/libtensorflowlite_c.so}
    delegates:
      vx: {path: {push: ../../fixtures/build/libvx_standin.so}}
