# Copy this to boards/ and put in your own addresses.
version: 1
profiles:
  rb5: # its Hexagon V66 has no HTP
    extends: snapdragon
    compatible: ["qcom,sm8250", "qcom,qrb5165*"]
    delegates: {qnn: {options: {backend_type: dsp}}}
boards:
  rb3:
    soc: snapdragon
    ssh: {host: rb3.example, user: ubuntu, key: ~/.ssh/lab}
    privilege: sudo
  rb5:
    soc: rb5
    ssh: {host: rb5.example, user: root, password: "${RB5_PASSWORD:-}"}
    workdir: /data/hil
  phone:
    soc: snapdragon
    tags: [android]
    adb: {serial: R5CT10, benchmark_model: {push: bin/benchmark_model}}
