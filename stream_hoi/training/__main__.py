from stream_hoi.cli import main_train

main_train()
