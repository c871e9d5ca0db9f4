if [ -z "$NPUCI_EMULATED" ]; then
    install_package "$root"/build_out/*.run
    copy_third_party
    # CANN's test kit compiles its helpers into its own folder, which the host shares and a container cannot write.
    if [ -d "$NPUCI_THIRD_PARTY/ops-test-kit/ttk" ]; then
        cp -RH "$NPUCI_THIRD_PARTY/ops-test-kit" "$scratch/test-kit"
        chmod -R u+w "$scratch/test-kit"
    fi
fi
