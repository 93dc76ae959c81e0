;; For each number on a line: threads that the collector stops with signals, and a trap.
(defun churn (n) (reduce #'+ (sort (loop for i below (* n 3000) collect (mod (* i i) 1009)) #'<)))

(loop for n = (read *standard-input* nil) while n do
  (let ((threads (loop for i below 3 collect (sb-thread:make-thread #'churn :arguments (list (+ n i))))))
    (sb-ext:gc)
    (format t "~a ~a~%" (mapcar #'sb-thread:join-thread threads) (handler-case (/ n (- n n)) (error () 'trapped)))
    (finish-output)))
(sb-ext:exit :code 3)
