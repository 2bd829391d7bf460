# This machine's CPU, with real XNNPACK. Every other *.yaml in this folder is loaded too; see examples/.
version: 1
boards:
  host: {soc: host, local: true}
