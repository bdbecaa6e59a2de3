from aw_bridge.cli import main

main()
