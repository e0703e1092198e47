from stream_hoi.cli import main

main()
