# Not a Snapdragon: this machine, with a stand-in delegate. Build it first with `python -m fixtures`.
version: 1
boards:
  sim-snapdragon:
    soc: snapdragon
    local: true
    simulated: true
    library: {push: ../../fixtures/build/libtensorflowlite_c.so}
    delegates:
      qnn: {path: {push: ../../fixtures/build/libqnn_standin.so}}
