type: senlin.kubernetes.master
version: 1.0
properties: {flavor: big, image: xenial}
---
type: senlin.kubernetes.worker
version: 1.0
properties:
  flavor: big
  block_device_mapping_v2:
  - {source_type: image, destination_type: volume, uuid: xenial, volume_size: 20, boot_index: 0}
  - {source_type: blank, destination_type: local, volume_size: 512, disk_bus: scsi}
