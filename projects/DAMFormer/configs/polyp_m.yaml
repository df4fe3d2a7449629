# DAMFormer-M. It wants a GPU.
_BASE_: polyp_s.yaml
MODEL: {ENCODER: {NAME: mit-b2}}
