bashcompletiondir = $(datadir)/bash-completion/completions
zshcompletiondir = $(datadir)/zsh/site-functions
dist_zshcompletion_DATA = client/completion/_cldevctl

# Bash looks for it under the program's name.
bashcompletion_DATA = client/completion/cldevctl
client/completion/cldevctl: client/completion/cldevctl.bash
	$(substitute)
CLEANFILES += $(bashcompletion_DATA)
EXTRA_DIST += client/completion/cldevctl.bash
