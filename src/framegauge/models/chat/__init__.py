"""Back ends for chatting with vision-language models, on a server or in this process."""
