"""The stages of `finetune`, which `plan` and `diagnose` share."""
