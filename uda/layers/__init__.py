"""Plain torch modules, free of Detectron2."""
