[ ! -f npuci-out/package.run ] || use_package
# CANN has an `impl` package of its own, so the project's must come first.
module=$PWD/{path}
folder=${module%/*}
folder=${folder%/dynamic}
export PYTHONPATH="${folder%/*}:${module%/*}${PYTHONPATH:+:$PYTHONPATH}"
exec python -m pytest {tests} --junitxml={junit} {args}
