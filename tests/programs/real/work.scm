;; For each number on a line: deep recursion, continuations that are entered again, and garbage.
(import (only (rnrs) flush-output-port))
(define (numbers n) (if (= n 0) '() (cons (* n n) (numbers (- n 1)))))

(define (again times)
  (let ((count 0) (back #f))
    (call/cc (lambda (k) (set! back k)))
    (set! count (+ count 1))
    (if (< count times) (back #f) count)))

(let next ((n (read)))
  (unless (eof-object? n)
    (write (list (apply + (numbers (* n 4000))) (again (* n 50)) (modulo (expt 7 (* n 900)) 1000003)))
    (newline)
    (flush-output-port (current-output-port))
    (next (read))))
(exit 3)
