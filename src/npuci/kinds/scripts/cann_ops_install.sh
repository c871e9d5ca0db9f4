if [ -z "$NPUCI_EMULATED" ]; then
    install_package "$root"/build_out/*.run
    copy_third_party
fi
