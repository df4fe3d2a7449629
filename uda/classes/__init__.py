"""`uda train --classes`: from marked images to a classifier of nuclei."""
