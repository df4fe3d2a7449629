# StainTeacher's Mask R-CNN with modulated deformable convolutions in the deepest stage and the mask head.
_BASE_: stainteacher/cpu
MODEL: {DEFORMABLE: {STAGES: [4], MASK_HEAD: true}}
