run: host libplugin.so
	./host

host: host.c
	gcc -O2 -no-pie $< -o $@

libplugin.so: plugin.c
	gcc -O2 -shared -fPIC $< -o $@
