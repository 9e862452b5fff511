project(
  'kmeans-core', 'c', 'cython',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=1.5',
  default_options: ['buildtype=release'],
)

py = import('python').find_installation(pure: false)
cc = meson.get_compiler('c')
if cc.get_id() == 'msvc'
  error('kmeans-core needs the vector extensions of GCC or Clang. Install LLVM and set CC=clang-cl.')
endif
openmp = dependency('openmp', required: get_option('openmp'))
numpy_include = run_command(
  py, '-c', 'import numpy; print(numpy.get_include())', check: true,
).stdout().strip()

# No fused multiply-add unless the code asks for one: results must not depend on the CPU.
c_args = [
  '-ffp-contract=off', '-fno-strict-aliasing', '-fno-math-errno', '-fno-tree-slp-vectorize',
  '-I' + numpy_include, '-DNPY_NO_DEPRECATED_API=NPY_1_7_API_VERSION',
]
cython_args = [
  '-3', '-X', 'cdivision=True,cpow=True,auto_pickle=False,freethreading_compatible=True',
  '-X', 'binding=False', '-I', meson.project_source_root() / 'src',
  '-I', meson.project_source_root() / 'src' / 'simd',
]

# clang-cl takes GCC's flags only behind a prefix.
prefix = cc.get_id() == 'clang-cl' ? '/clang:' : ''

builds = {'baseline': []}
if host_machine.cpu_family() == 'x86_64'
  avx2 = ['-mavx2', '-mfma', '-mf16c', '-mpopcnt', '-mprfchw']
  builds += {
    'avx2': avx2,
    'avx512': avx2 + ['-mavx512f', '-mavx512dq', '-mavx512bw', '-mavx512vl', '-mavx512vnni'],
  }
  if cc.has_argument(prefix + '-mavxvnni')  # from GCC 11 and Clang 12
    builds += {'avxvnni': avx2 + ['-mavxvnni']}
  endif
elif host_machine.system() != 'darwin'  # whose baseline has the dot product
  builds += {'dotprod': ['-march=armv8.2-a+dotprod']}
endif

sanitized = get_option('b_sanitize') != 'none'

modules = {'_machine': ['src/machine.pyx', []]}
foreach name, flags : builds
  modules += {'_kernels_' + name: ['src/kernels.pyx', flags]}
endforeach

foreach name, module : modules
  flags = [
    '-DKMEANS_CORE_VERSION="@0@"'.format(meson.project_version()),
    '-DKMEANS_CORE_BUILDS="@0@"'.format(','.join(builds.keys())),
    '-DSANITIZED=@0@'.format(sanitized.to_int()),
  ]
  # vector.h redefines CYTHON_INLINE, so Clang would report every helper that Cython leaves unused.
  foreach flag : c_args + module[1] + ['-Wno-unused-function']
    flags += prefix + flag
  endforeach
  py.extension_module(
    name, module[0],
    c_args: flags,
    cython_args: cython_args + ['--module-name', 'kmeans_core.' + name],
    include_directories: 'src',
    dependencies: openmp,
    subdir: 'kmeans_core',
    install: true,
  )
endforeach

# Only source is installed: the folder may also hold caches, and modules built for development.
sources = run_command(
  py, '-c', '''
import os, pathlib, sys
os.chdir(sys.argv[1])
for path in sorted(pathlib.Path("kmeans_core").rglob("*")):
    if path.suffix in (".py", ".pyi", ".typed", ".h", ".pxd"):
        print(path.as_posix())
''', meson.project_source_root(), check: true,
).stdout().split()
py.install_sources(sources, preserve_path: true)
