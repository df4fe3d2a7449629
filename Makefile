PREFIX := $(CURDIR)/.conda
BIN := $(PREFIX)/bin
CONDA := $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool) 2>/dev/null)))

.PHONY: env demo test

env: .conda/.installed

.conda/.created: environment.yml
	@test -n "$(CONDA)" || { echo "Install micromamba, mamba or conda first: Detectron2 comes from conda-forge."; exit 1; }
	rm -rf "$(PREFIX)"
	"$(CONDA)" env create --yes --quiet --prefix "$(PREFIX)" --file environment.yml
	touch $@

# conda-forge has given all the rest; OpenSlide, the microscopes' readers, parse, kornia, anndata and bioimageio come from their makers' wheels.
.conda/.installed: .conda/.created pyproject.toml
	"$(BIN)/python" -m pip install --quiet --root-user-action=ignore --no-deps openslide-bin "openslide-python>=1.4"
	"$(BIN)/python" -m pip install --quiet --root-user-action=ignore "liffile>=2026.2.16" "nd2>=0.11" "pylibCZIrw>=6.1" "zarr>=3.1" "parse>=1.20" "kornia>=0.8" "anndata>=0.12.7" "bioimageio.core>=0.11" "pydantic<2.14"
	"$(BIN)/python" -m pip install --quiet --root-user-action=ignore --no-deps --no-build-isolation --editable .
	touch $@

demo: env
	"$(BIN)/uda" demo

test: env
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/pytest" -n 2 -q
