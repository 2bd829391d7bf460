version: 1
boards:
  evk-b: {soc: imx95, ssh: root@evk-b.example}
  phone: {soc: snapdragon, adb: {serial: "0123abcd"}}
