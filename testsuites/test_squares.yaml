# A toy detector of coloured squares, held to what its pictures show. `python -m fixtures.models` makes both.
version: 1
cases:
  squares:
    model: ../fixtures/models/squares.tflite
    inputs: {files: ../fixtures/models/pictures}
    expect:
      finds:
        ../fixtures/models/pictures/squares_0.png: {red: 0, green: 0, blue: 1}
        ../fixtures/models/pictures/squares_1.png: {red: 2, green: 1, blue: 1}
        ../fixtures/models/pictures/squares_2.png: green
      accuracy:
        data: ../fixtures/models/labelled/squares.json
        min: {map: 0.9}
        max_drop: {map: 0.02}
    targets:
      host: {delegates: [xnnpack]}
      imx95:
        # See test_classifiers.yaml for where a real board's converted files go.
        model: "{board.neutron_models}/squares_neutron.tflite"
        delegates: [neutron, xnnpack]
      imx8mp: {delegates: [vx, xnnpack]}
      snapdragon: {delegates: [qnn, xnnpack]}
