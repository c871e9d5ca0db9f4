if [ -f npuci-out/package.run ]; then
    # An installer that is older than --install-path goes by ASCEND_OPP_PATH.
    mkdir "$scratch/opp"
    ASCEND_OPP_PATH="$scratch/opp" install_package npuci-out/package.run
fi
