"""`uda train --classes`. Only this part of the package needs torch."""
