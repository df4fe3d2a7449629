# The shipped model's last stage, from a run of nuclei_stains.yaml: more pigment, shot noise and crowded epithelium.
_BASE_: nuclei_stains.yaml
DATA: {TARGET_MEGAPIXELS: 100}
INPUT: {RESTAINING: 0.4, RECOLOURING: 0.15, ARTEFACTS: 0.4}
SYNTHESIS: {RENDERER: {SHEETS: 0.15}}
TEST: {TILE: 1536}
SOLVER: {MAX_ITER: 4500, BASE_LR: 2.2e-3, KEPT_OF_START: 0.4}
