"""`cells.h5ad`: the nuclei of every input of a folder whose rows were kept for it."""

from uda.export.h5ad import write_h5ad
from uda.provenance.records import FILE_NAMES, Gathering, records_in


class AnnDataFile(Gathering):
    name, kinds = ".cells", ("anndata",)

    def write(self) -> None:
        parts = {name: self.folder / FILE_NAMES["h5ad"].format(name) for name in records_in(self.folder)}
        with self.record().replacing(self.kinds) as files:
            if tables := {name: path for name, path in parts.items() if path.exists()}:
                write_h5ad(files["anndata"], tables)
