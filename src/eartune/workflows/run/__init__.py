"""The stages of `finetune`."""
