# DAMFormer-S. It wants a GPU.
_BASE_: base_polyp.yaml
MODEL: {ENCODER: {TYPE: MiTBackbone, NAME: mit-b1}}
