# Encoder, PCDF, then U-Net++ with attention gates, on the recipe of DAMFormer's CPU preset.
_BASE_: damformer/polyp_cpu
MODEL:
  BACKBONE: {NAME: PCDFBackbone}
  FPN: {OUT_CHANNELS: 32}
  SEM_SEG_HEAD: {NAME: UNetPlusPlusHead, CONVS_DIM: 16}
