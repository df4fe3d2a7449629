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

# conda-forge has given all the rest; OpenSlide and bioio come from their makers' wheels.
.conda/.installed: .conda/.created pyproject.toml
	"$(BIN)/python" -m pip install --quiet --root-user-action=ignore --no-deps openslide-bin "openslide-python>=1.4"
	"$(BIN)/python" -m pip install --quiet --root-user-action=ignore "bioio>=3.6" bioio-czi bioio-lif bioio-nd2 bioio-ome-zarr "xsdata<27"
	"$(BIN)/python" -m pip install --quiet --root-user-action=ignore --no-deps --no-build-isolation --editable .
	touch $@

demo: env
	"$(BIN)/uda" demo

test: env
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/pytest" -n 2 -q
