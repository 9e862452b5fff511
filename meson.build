project(
  'kmeans-core', 'c', 'cython',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=1.3',
  default_options: ['buildtype=release'],
)

py = import('python').find_installation(pure: false)
cc = meson.get_compiler('c')
openmp = dependency('openmp', required: get_option('openmp'))
numpy_include = run_command(
  py, '-c', 'import numpy; print(numpy.get_include())', check: true,
).stdout().strip()

# No fused multiply-add unless the code asks for one: results must not depend on the CPU.
c_args = [
  '-ffp-contract=off', '-fno-strict-aliasing', '-fno-math-errno', '-fwrapv',
  '-I' + numpy_include, '-DNPY_NO_DEPRECATED_API=NPY_1_7_API_VERSION',
]
cython_args = [
  '-3', '-X', 'cdivision=True,cpow=True,auto_pickle=False,freethreading_compatible=True',
  '-X', 'binding=False', '-I', meson.project_source_root() / 'src',
]

builds = {'baseline': []}
if host_machine.cpu_family() == 'x86_64'
  avx2 = ['-mavx2', '-mfma', '-mf16c', '-mpopcnt']
  builds += {
    'avx2': avx2,
    'avx512': avx2 + ['-mavx512f', '-mavx512dq', '-mavx512bw', '-mavx512vl', '-mavx512vnni'],
  }
endif

modules = {'_machine': ['src/machine.pyx', ['-DKMEANS_CORE_VERSION="@0@"'.format(meson.project_version())]]}
foreach name, flags : builds
  modules += {'_kernels_' + name: ['src/kernels.pyx', flags]}
endforeach

foreach name, module : modules
  py.extension_module(
    name, module[0],
    c_args: c_args + module[1],
    cython_args: cython_args + ['--module-name', 'kmeans_core.' + name],
    include_directories: 'src',
    dependencies: openmp,
    subdir: 'kmeans_core',
    install: true,
  )
endforeach

install_subdir(
  'kmeans_core',
  install_dir: py.get_install_dir(),
  install_tag: 'python-runtime',
  exclude_directories: ['__pycache__', '_dask/__pycache__', 'cli/__pycache__', 'plot/__pycache__'],
)
