;; For each number on a line: buffers, patterns, a non-local exit, and a collector that scans the C stack.
(defvar line)
(while (setq line (ignore-errors (read-from-minibuffer "")))
  (with-temp-buffer
    (dotimes (i (* 300 (string-to-number line))) (insert (format "%x\n" (* i i))))
    (sort-lines nil (point-min) (point-max))
    (garbage-collect)
    (send-string-to-terminal
     (format "%s %s %s\n" (md5 (current-buffer)) (how-many "a.*b" (point-min)) (catch 'out (throw 'out 1))))))
(kill-emacs 3)
