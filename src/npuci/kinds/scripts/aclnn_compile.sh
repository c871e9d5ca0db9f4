install_package "$NPUCI_PACKAGES"/*.run

cann=${ASCEND_HOME_PATH:?is not set. Source set_env.sh of CANN, or give the target an image.}
export CPATH="$CPATH:$cann/include:$cann/include/acl"
export LIBRARY_PATH="$LIBRARY_PATH:$cann/lib64:$cann/$(uname -m)-linux/lib64"
export LD_LIBRARY_PATH="$LD_LIBRARY_PATH:$cann/lib64:$cann/$(uname -m)-linux/lib64"
if [ -n "$NPUCI_CATLASS" ]; then
    CPATH=$CPATH:$NPUCI_CATLASS/include:$NPUCI_CATLASS/examples/common
fi

for source in {tests}; do
    program=$scratch/programs/$source.out
    mkdir -p "${program%/*}"
    ${CXX:-g++} -std=c++17 $CXXFLAGS "./$source" -o "$program" -lcust_opapi -lascendcl -lnnopbase $LDFLAGS
done
