# Each entry is a slot that the coordinator fills with any place that has these tags, so two entries run two at once.
version: 1
boards:
  pool-1: &pool
    soc: imx95
    vars: {neutron_models: /srv/models/imx95}
    labgrid: {coordinator: "coordinator.example:20408", tags: {soc: imx95}}
  pool-2: *pool
