# One YOLOv8 model on all three SoCs. Put your own model and photos beside this file, and say what the photos show.
version: 1
cases:
  yolov8:
    model: yolov8n_int8.tflite
    inputs: {files: photos, resize: letterbox}
    # labels: coco.txt  # for a model that carries no names
    threads: 4
    expect:
      finds:
        photos/zidane.jpg: {person: 2}
      # accuracy: {data: coco/data.yaml, max_drop: {map: 0.01}}
      # latency: {max_median_ms: 80}
    targets:
      host:
        delegates: [xnnpack]
      imx95:
        model: yolov8n_int8.imx95.tflite  # from the neutron-converter of the board's own SDK
        delegates: [neutron, xnnpack]
        expect:
          delegation: {neutron: {min_share: 0.8}}
      imx8mp:
        delegates: [vx, xnnpack]
        expect:
          delegation: {vx: {min_share: 0.8}}
          # zero_copy: {path: vx, camera_format: rgba}  # with EdgeFirst's fork of the delegate
      snapdragon:
        delegates: [qnn, xnnpack]
        expect:
          delegation: {qnn: {min_share: 0.8}}
