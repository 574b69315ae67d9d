# If the server has crashed since an upgrade, this takes schedpatch's flags out so that it can start.
# The agent, or `schedpatch apply`, then renders the config for the new version.
[ "$(systemctl show --property=NRestarts --value @SERVICE@)" -gt 0 ] || exit 0
case $(@BINARY@ --version) in "" | *v1.@MINOR@.*) exit 0 ;; esac

# take_out FILE TEXT...
take_out() {
    file=$(readlink -f "$1") && text=$(cat "$file" && echo .) || return
    shift
    for part; do
        case $text in *"$part"*) text=${text%"$part"*}${text##*"$part"} ;; esac
    done
    staged=${file%/*}/.${file##*/}.schedpatch-tmp
    cp -a "$file" "$staged" && printf %s "${text%.}" >"$staged" && sync && mv "$staged" "$file"
}

@STEPS@
systemctl daemon-reload
