# Copy this to boards/ and put in your own addresses. NXP's images log root in without a password.
version: 1
boards:
  imx95-a:
    soc: imx95
    ssh: root@imx95-a.example
    serial: /dev/ttyUSB2
    power: {on: "uhubctl -l 1-1 -p 2 -a on", off: "uhubctl -l 1-1 -p 2 -a off"}
    tags: [evk, bsp-6.12]
    vars: {neutron_models: /srv/models/imx95} # a folder on the host, with models from your own Neutron converter
  imx8mp-a:
    soc: imx8mp
    ssh: {host: imx8mp-a.example, user: root, check_host_key: false, jump: lab@gate.example}
    serial: {url: "rfc2217://consoles.example:4002", baud: 115200}
    env: {USE_GPU_INFERENCE: "0"}
