need_debian bwrap bubblewrap
need_debian git git
need_debian socat socat
