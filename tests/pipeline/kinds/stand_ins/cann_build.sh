# Stands in for the build.sh of ops-nn, with its flags and its wording. Words in an op's files decide what happens.
set -e -o pipefail
[ -n "$STAMPED" ] || { STAMPED=1 bash "$0" "$@" | while IFS= read -r line; do echo "[$(date '+%F %T')] $line"; done; exit; }
for argument; do
    case $argument in --ops=*) op=${argument#*=} ;; --vendor_name=*) vendor=${argument#*=}_nn ;; esac
    case $argument in --cann_3rd_lib_path=*) libraries=${argument#*=} ;; esac
    case $argument in -j*) echo "${argument#-j} compilers" ;; esac
    [ "$previous" != --run_example ] || op=$argument
    previous=$argument
done
[ -z "$libraries" ] || echo "unpacked opbase $(cat "$libraries/opbase/version")" | tee "$libraries/unpacked"
case " $* " in *" --experimental "*) folder=$(echo experimental/*/"$op") ;; *) folder=$(echo norm/"$op") ;; esac
case " $* " in
*" --pkg "*)
    mkdir -p "build/vendors/$vendor" build_out
    cp "$folder/op_kernel/$op.cpp" "build/vendors/$vendor/kernel"
    sh "$ASCEND_STAND_INS/pack.sh" build "build_out/cann-ops-nn-${vendor}_linux-any.run"
    ;;
*" --run_example "*)
    if grep -qs UNSEEN "$folder"/examples/*.cpp; then
        echo "ERROR: $op doesn't have eager examples."
    elif grep -q RIGHT "$ASCEND_CUSTOM_OPP_PATH/kernel"; then
        echo "0 mismatches"
        printf '\n------\nRun test_aclnn_%s success.\n------\n' "$op"
    else
        echo "Run test_aclnn_$op failed."
        exit 1
    fi
    ;;
*" -u "*)
    [ -z "$ASCEND_RT_VISIBLE_DEVICES" ] || exit 1 # on a card
    case " $* " in *" --opkernel_aicpu "*) set -- "$folder/tests/ut/op_kernel_aicpu" ;; *) set -- --exclude-dir=op_kernel_aicpu "$folder/tests/ut" ;; esac
    [ -n "$op" ] || set -- */common/tests/ut
    [ ! -d "$folder/test/ut" ] || set -- "$folder/test/ut"
    names=$(grep -rh '^TEST' "$@" | tr -d '()' | cut -c5-)
    for name in $names; do printf '[ RUN      ] Tiling.%s\n[       OK ] Tiling.%s (2 ms)\n' "$name" "$name"; done
    echo "[==========] $(echo $names | wc -w) tests from 1 test suite ran. (2 ms total)"
    ;;
esac
