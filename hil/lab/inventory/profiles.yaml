# The built-in SoC profiles, in the form that an inventory's own take. Every profile has the delegate `xnnpack`.
version: 1
profiles:
  host:
    chain: [xnnpack]

  imx95:
    compatible: ["fsl,imx95"]
    chain: [neutron, xnnpack]
    npu: {kind: neutron, target: imx95}
    delegates:
      neutron:
        path: /usr/lib/libneutron_delegate.so
        devices: [/dev/neutron0]
        firmware: [/lib/firmware/NeutronFirmware.elf, "/usr/lib/libNeutronDriver.so*"]
      gpu: {}

  imx8mp:
    compatible: ["fsl,imx8mp"]
    chain: [vx, xnnpack]
    npu: {kind: vx}
    delegates:
      vx:
        path: /usr/lib/libvx_delegate.so
        devices: [/dev/galcore]

  snapdragon:
    # Device trees name the vendor `qcom`; Android's properties say `qcom`, `QTI` or `Qualcomm`.
    compatible: ["qcom,*", qcom, qti, "qualcomm*"]
    chain: [qnn, xnnpack]
    npu: {kind: hexagon}
    delegates:
      qnn:
        path: libQnnTFLiteDelegate.so
        options: {backend_type: htp}
        devices: &dsp ["/dev/fastrpc-cdsp*", /dev/adsprpc-smd]
        skels:
          - /usr/lib/rfsa/adsp/libQnn*Skel.so
          - /usr/lib/dsp/libQnn*Skel.so
          - /usr/lib/dsp/cdsp*/libQnn*Skel.so
          - /usr/share/qcom/*/*/*/dsp/cdsp*/libQnn*Skel.so
          - /vendor/lib/rfsa/adsp/libQnn*Skel.so
      hexagon:
        path: libtensorflowlite_hexagon_jni.so
        devices: *dsp
        skels:
          - /usr/lib/rfsa/adsp/libhexagon_nn_skel*.so
          - /usr/lib/dsp/libhexagon_nn_skel*.so
          - /vendor/lib/rfsa/adsp/libhexagon_nn_skel*.so
      gpu: {}
      nnapi: {}
