BUILD ?= build
PREFIX ?= /usr/local
# Only bash expands the ~ of `make install PREFIX=~/.local`.
override PREFIX := $(patsubst ~/%,$(HOME)/%,$(PREFIX))

# A build that was made without the page, for want of Node.js, tries again after this.
RETRY_PAGE = [ -s $(BUILD)/page/assets.inc ] || rm -rf $(BUILD)/page

.PHONY: all page demo test test-guest test-matrix test-programs bench lint install install-dtrace deb clean
all: $(BUILD)/build.ninja
	@ninja -C $(BUILD)

$(BUILD)/build.ninja:
	@scripts/packages build
	cmake -S . -B $(BUILD) -G Ninja $(CMAKE_FLAGS)

# `all` builds the page of `dowse ui` only where there is Node.js. This installs that too.
page:
	@scripts/packages page
	@scripts/page-packages build
	@$(RETRY_PAGE)
	@$(MAKE) --no-print-directory all

demo:
	@scripts/packages demo
	@$(MAKE) --no-print-directory all
	@scripts/demo $(BUILD)/dowse

# ONLY selects tests, benchmark rows or files, as in `make test ONLY=attaching`.
test:
	@scripts/packages test
	@$(RETRY_PAGE)
	@$(MAKE) --no-print-directory all
	@ninja -C $(BUILD) unit_tests
	@python3 tests/run.py --build $(BUILD) $(ONLY)

# The kernel engine's tests on Debian's own kernel, under qemu. It takes minutes, and CI does not run it.
test-guest:
	@scripts/packages guest
	@$(MAKE) --no-print-directory all
	@python3 tests/guest.py --build $(BUILD) $(ONLY)

# Other C libraries, compilers and kernels. ONLY picks cells, as in `make test-matrix ONLY="sid go"`.
test-matrix:
	@scripts/packages guest
	@$(MAKE) --no-print-directory all
	@python3 tests/matrix.py --build $(BUILD) $(ONLY)

# Debian's servers, runtimes and tools, with everything armed. ONLY picks some, as in `make test-programs ONLY=nginx`.
test-programs:
	@scripts/packages guest
	@$(MAKE) --no-print-directory all
	@python3 tests/matrix.py --build $(BUILD) programs $(if $(ONLY),--tests $(addprefix Debian_,$(ONLY)))

bench:
	@scripts/packages bench || echo "Carrying on with the peers that are installed."
	@$(RETRY_PAGE)
	@$(MAKE) --no-print-directory all
	@python3 bench/run.py --build $(BUILD) $(ONLY)

lint:
	@scripts/packages lint
	@$(MAKE) --no-print-directory all
	@python3 scripts/lint.py --build $(BUILD) $(ONLY)

install: all
	DESTDIR="$(DESTDIR)" cmake --install $(BUILD) --prefix "$(PREFIX)"

# Apart from `install`, since systemtap-sdt-dev has a /usr/bin/dtrace of its own.
install-dtrace: install
	cd "$(DESTDIR)$(PREFIX)/bin" && { [ "$$(readlink dtrace)" = dowse ] || ln -s dowse dtrace; }

deb:
	@scripts/packages deb
	@$(MAKE) --no-print-directory page
	@scripts/build-deb $(BUILD)

clean:
	rm -rf $(BUILD)
