# The project's own classifiers on all four targets. docs/suites.md explains every key.
version: 1
defaults:
  model: "../fixtures/models/{case}.tflite"
  inputs: {random: 4, seed: 0}

cases:
  classifier_int8:
    expect:
      cpu_ops: [RESHAPE, SOFTMAX]
      latency: {max_median_ms: 50}
      stability: {runs: 200}
    targets:
      host:
        delegates: [xnnpack]
        expect:
          delegation: {xnnpack: {min_nodes: 7}}
          cpu_ops: false
      imx95:
        # The NeutronGraph files in fixtures/models run only on the stand-in. For a real board, put the source models
        # through your SDK's neutron-converter, and give the board `vars: {neutron_models: THEIR_FOLDER}`.
        model: "{board.neutron_models}/classifier_neutron.tflite"
        delegates: [neutron, xnnpack]
        expect:
          delegation: {neutron: {min_share: 0.75, max_partitions: 1}}
      imx8mp:
        delegates: [vx, xnnpack]
        expect:
          delegation: {vx: {min_share: 0.75, max_partitions: 1}}
      snapdragon:
        delegates: [qnn, xnnpack]
        expect:
          delegation: {qnn: {min_share: 0.75, max_partitions: 1}}

  # These NPUs are made for 8-bit models, so float models are held to the CPU.
  classifier_float:
    delegates: [xnnpack]
    expect:
      delegation: {xnnpack: {min_share: 0.75}}
      thread_scaling: {threads: [1, 2], min_speedup: 1.2}
    targets: {host: {}, imx95: {}, imx8mp: {}, snapdragon: {}}

  classifier_float16:
    delegates: [xnnpack]
    targets: {host: {}, imx95: {}, imx8mp: {}, snapdragon: {}}
