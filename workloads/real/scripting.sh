#!/bin/sh
# In each language, `loop` only computes. `garbage` makes many objects while many others are alive, and its cure is the
# collector's setting. The cure of `threads` is processes.
case "$*" in
    "ruby loop") exec ruby -e 't = 0; 25_000_000.times { |i| t = (t + i * i) % 1009 }' ;;
    "php loop") exec php -r '$t = 0; for ($i = 0; $i < 150000000; $i++) $t = ($t + $i) % 1009;' ;;
    "perl loop") exec perl -e '$t = ($t + $_) % 1009 for 1 .. 35_000_000' ;;
    "lua loop") exec lua5.4 -e 'local t = 0 for i = 1, 150000000 do t = (t + i) % 1009 end' ;;
    "r loop") exec Rscript -e 't <- 0; for (i in 1:30000000) t <- (t + i) %% 1009' ;;
    "slow ruby threads") exec ruby -e '4.times.map { Thread.new { (1..9_000_000).sum { |i| i * i } } }.each(&:join)' ;;
    "cured ruby threads") exec ruby -e '4.times { fork { (1..9_000_000).sum { |i| i * i } } }; Process.waitall' ;;
    *" ruby garbage")
        [ "$1" = cured ] && export RUBY_GC_HEAP_INIT_SLOTS=9000000 RUBY_GC_MALLOC_LIMIT=1000000000
        exec ruby -e 'all = []; 4_000_000.times { |i| all << [[i]] }' ;;
    *" php garbage")
        exec php -d memory_limit=-1 -d zend.enable_gc="$([ "$1" = cured ] && echo 0 || echo 1)" -r '
            class Link { public $next; public $own; }
            $last = null;
            for ($i = 0; $i < 3000000; $i++) { $all[] = $link = new Link; $link->own = $link; $link->next = $last; $last = $link; }' ;;
    *) ruby -v && php -v && lua5.4 -v && Rscript --version ;;
esac
