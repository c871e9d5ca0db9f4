run_script() {
    case $1 in
        *.py) PYTHONPATH="$PWD:$PYTHONPATH" python -m npuci_pytest.script "$1" {args} ;;
        *) if [ -x "$1" ]; then "./$1" {args}; else start_by_name "$1"; fi ;;
    esac
}

start_by_name() {
    case $1 in
        *.sh | *.bash) bash -e "./$1" {args} ;;
        *) start_built "$1" ;;
    esac
}

# A test in C++ is run as the program that the build made of it, from that program's folder.
start_built() {
    name=$(basename "$1")
    program=$(find . -type f -perm -u+x -name "${name%.*}" | sort | head -n 1)
    [ -n "$program" ] || {
        echo "npuci cannot start $1: the build's artifacts have no program ${name%.*}. Add it, or set 'test.run'."
        return 126
    }
    (cd "$(dirname "$program")" && "./${name%.*}" {args})
}

for script in {scripts}; do
    marked "$script" run_script "$script"
done

# Each run of pytest ends in ";". Status 5 says that a run had no test, which counts only if none had any.
report={junit}
result=
set --
for word in {pytest_runs}; do
    if [ "$word" != ";" ]; then
        set -- "$@" "$word"
        continue
    fi
    status=0
    python -m pytest "$@" --junitxml="$report" {args} || status=$?
    case $result:$status in
        :* | 5:* | 0:[!5]*) result=$status ;;
    esac
    report=${report%.xml}+.xml
    set --
done
[ "${result:-0}" -eq 0 ] || exit "$result"
exit "$failed"
