"""What every download from the Hugging Face Hub needs first."""

_LONGEST_WAIT = 24 * 3600


def limit_hub_timeout() -> None:
    """Behind a slow mirror, HF_HUB_ETAG_TIMEOUT is set to years. The client's sockets overflow past 24 days."""
    from huggingface_hub import constants

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_WAIT)
