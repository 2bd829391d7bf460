# Not an i.MX 95: this machine, with a stand-in delegate. Build it first with `python -m fixtures`.
version: 1
boards:
  sim-imx95:
    soc: imx95
    local: true
    simulated: true
    library: {push: ../../fixtures/build/libtensorflowlite_c.so}
    delegates:
      neutron: {path: {push: ../../fixtures/build/libneutron_standin.so}}
    vars: {neutron_models: ../fixtures/models}
