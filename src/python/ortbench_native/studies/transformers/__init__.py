"""Times Hugging Face models across engines, precisions and optimisers."""
