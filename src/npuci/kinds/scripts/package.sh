set -e
scratch={scratch}

# Runs the last of these installers. CANN's own vendors folder is shared by all jobs, so the package goes into the job's.
install_package() {
    for package; do :; done
    chmod +x "$package"
    "./$package" --quiet --install-path="$scratch/opp"
    use_package
}

# Points CANN, the compiler and the loader at the package that was installed.
use_package() {
    for vendor in "$scratch"/opp/vendors/*/; do :; done
    vendor=${vendor%/}
    if [ ! -d "$vendor" ]; then
        echo "The package installed nothing below --install-path." >&2
        exit 1
    fi
    if [ -f "$vendor/bin/set_env.bash" ]; then
        . "$vendor/bin/set_env.bash"
    else
        export ASCEND_CUSTOM_OPP_PATH="$vendor"
    fi
    tiling=$vendor/op_impl/ai_core/tbe/op_tiling/lib/linux/$(uname -m)
    export CPATH="$vendor/op_api/include${CPATH:+:$CPATH}"
    export LIBRARY_PATH="$vendor/op_api/lib:$tiling${LIBRARY_PATH:+:$LIBRARY_PATH}"
    export LD_LIBRARY_PATH="$vendor/op_api/lib:$tiling${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
}
