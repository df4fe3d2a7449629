"""From pixels to nuclei or masks: the model card, tiles, backends and decoding. No torch is needed here."""
