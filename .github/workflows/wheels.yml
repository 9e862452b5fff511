# Builds the sdist, then builds and tests every wheel from it. A tag publishes them.
name: Wheels

on:
  push:
    tags: ["v*"]
  pull_request:
    paths:
      - meson.*
      - pyproject.toml
      - src/*.h
      - licenses/**
      - .ci/declare_openmp_license.py
      - .github/workflows/wheels.yml
  workflow_dispatch:

permissions:
  contents: read

jobs:
  sdist:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: pipx run build --sdist
      - name: Check that the tag names this version
        if: github.ref_type == 'tag'
        run: test -f "dist/kmeans_core-${GITHUB_REF_NAME#v}.tar.gz"
      - uses: actions/upload-artifact@v6
        with:
          name: sdist
          path: dist/*.tar.gz

  wheels:
    needs: sdist
    runs-on: ${{ matrix.os }}
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-15-intel, macos-15, windows-latest, windows-11-arm]
    steps:
      - uses: actions/download-artifact@v6
        with:
          name: sdist
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"

      # Homebrew's libomp needs the runner's own macOS. This is the release that scikit-learn
      # carries, because later ones crash when a process holds two copies.
      - name: Get libomp for macOS
        if: runner.os == 'macOS'
        uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-root-path: ${{ runner.temp }}/micromamba
          environment-name: libomp
          create-args: --channel conda-forge --no-deps llvm-openmp=11.1.0
          init-shell: none
          generate-run-shell: false
      - if: runner.os == 'macOS'
        run: echo "LIBOMP=$RUNNER_TEMP/micromamba/envs/libomp" >> "$GITHUB_ENV"

      - name: Find the Windows SDK
        if: runner.os == 'Windows'
        uses: ilammy/msvc-dev-cmd@v1
        with:
          arch: ${{ runner.arch == 'ARM64' && 'arm64' || 'x64' }}
      # Visual Studio has a libomp.lib too, for a DLL that may not be redistributed.
      - name: Put LLVM's compiler and libomp first
        if: runner.os == 'Windows'
        shell: pwsh
        run: |
          $llvm = "$env:ProgramFiles\LLVM"
          Get-Item "$llvm\bin\libomp.dll", "$llvm\lib\libomp.lib"
          "$llvm\bin" >> $env:GITHUB_PATH
          "LIB=$llvm\lib;$env:LIB" >> $env:GITHUB_ENV

      - run: pip install "cibuildwheel==4.4.*"
      - run: cibuildwheel kmeans_core-*.tar.gz
        shell: bash
      - uses: actions/upload-artifact@v6
        with:
          name: wheels-${{ matrix.os }}
          path: wheelhouse/*.whl

  publish:
    if: github.event_name == 'push' && github.ref_type == 'tag'
    needs: wheels
    runs-on: ubuntu-latest
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v6
        with:
          path: dist
          merge-multiple: true
      - uses: pypa/gh-action-pypi-publish@release/v1
